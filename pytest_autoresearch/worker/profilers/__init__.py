"""Ways of recording where a benchmark's calls spend their time or memory."""
