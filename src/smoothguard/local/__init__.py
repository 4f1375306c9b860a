"""What every model that runs in this process needs: its files, and the runtime."""
