#!/bin/sh
# The shell that `npx` starts an MCP server with. npx itself runs in a neutral folder, and only the
# server moves to the thread's. A package's install scripts come through here too, and stay put.
if [ "$npm_lifecycle_event" = npx ]; then
    cd "$TREADLE_MCP_FOLDER" || exit
fi
exec /bin/sh "$@"
