"""Runs of pictures that show one view, in which a few are searched and the rest only followed."""
