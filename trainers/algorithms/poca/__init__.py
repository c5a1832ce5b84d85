"""Multi-agent posthumous credit assignment."""
