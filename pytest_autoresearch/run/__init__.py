"""One run: build a job from the repository and the session, then act on its verdict."""
