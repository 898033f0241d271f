# The libraries that are loaded into a CUDA job.
