"""Training a macIDR model: a sparse multinomial classifier of the user's own labels."""
