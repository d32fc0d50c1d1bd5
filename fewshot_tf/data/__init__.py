"""From files to labelled images, and from those to episodes."""
