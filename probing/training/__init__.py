"""From labelled vectors to finished fits. Importing a module here imports torch."""
