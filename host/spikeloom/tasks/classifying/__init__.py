"""What the images and events tasks share: a classifier, driven over a labelled data set."""
