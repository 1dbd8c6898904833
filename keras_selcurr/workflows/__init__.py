"""One file for each job, such as train or calibrate, and the steps that they share."""
