"""A Python with this folder on its path has its seeds varied. It imports no more of ours."""
