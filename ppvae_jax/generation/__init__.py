"""Where backbone and plugins meet."""
