"""From a model and labelled images to an accuracy with its interval."""
