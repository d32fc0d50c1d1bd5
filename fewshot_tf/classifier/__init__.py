"""A model and labelled examples as a classifier: labels, probabilities and exports."""
