"""The server of `mapstrata review`, and its page."""
