"""The Your game tab: from footage to a world."""
