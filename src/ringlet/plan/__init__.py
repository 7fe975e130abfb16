"""From the variables given and wanted, the operations that compute them."""
