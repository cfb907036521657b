"""Detections to tracks: links, closed gaps, divisions, and the drift of the stage."""
