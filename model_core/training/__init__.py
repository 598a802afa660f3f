"""Training of the detector and the tracker."""
