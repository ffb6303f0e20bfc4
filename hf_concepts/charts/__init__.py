"""Results as matplotlib figures, and the colours and safe text that pages share with them."""
