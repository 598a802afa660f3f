"""Catalogues made from folders and from the services that publish scanned maps."""
