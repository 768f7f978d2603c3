//! A client for OpenAI-compatible chat endpoints. Knows no findings.
