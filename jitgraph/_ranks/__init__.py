"""The processes of a job and the messages between them, on which `nn`, `io` and `distributed` build."""
