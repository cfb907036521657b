"""New signatures and models from users' own data."""
