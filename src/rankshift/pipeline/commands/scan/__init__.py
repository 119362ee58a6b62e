"""`rankshift scan`: from whole videos to scored frames, events and a page to review them."""
