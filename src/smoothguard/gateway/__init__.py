"""The HTTP gateway. `server.serve` runs it; `app.Gateway` is one worker's request handler."""
