"""The corpora: each module here is one, and defines a `Builder`."""
