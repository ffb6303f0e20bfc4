"""The calls that users make: they put the lower layers together and hold no maths."""
