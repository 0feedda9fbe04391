import signal

# A shell's background job starts with Ctrl-C ignored, and so would every process of the tests.
signal.signal(signal.SIGINT, signal.default_int_handler)
