"""What is slow by nature: the browser, chaos, deployments, restarts, fuzzing and the examples."""
