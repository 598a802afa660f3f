"""The Link step: the instances of every edition in; tracks out, with what each edition says of each."""
