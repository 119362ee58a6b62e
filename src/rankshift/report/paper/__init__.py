"""What authors paste into a paper: the flow, the table of sites, the training and TRIPOD+AI."""
