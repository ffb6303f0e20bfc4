"""Training a copy of a classifier to ignore some cues."""
