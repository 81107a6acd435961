"""They open and run worlds that were stored in other formats, and train nothing."""
