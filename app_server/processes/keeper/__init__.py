"""The small program that starts every child of the server, and outlives it just to end them.

It uses the standard library alone, so that it is quick to start and cheap to fork. For each request
on its stdin there is a keeper, whose child becomes the command. The keeper adopts the command's
orphans, so that not even a daemon can leave the tree, and ends the tree when its line to the server
closes. The kernel closes that line however the server dies, which is why nothing survives SIGKILL.
The next keeper and its child are forked ahead, so no command waits for that.

A request is one byte with descriptors: the line, stdin, stdout, stderr, then any namespaces to join
and a Landlock rule set. The keeper says `received`, the server sends an `Order` down the line, and
the keeper answers with `started PID` or `failed ERRNO STEP`, then `exited CODE`. It closes the line
when the tree is gone.
"""
