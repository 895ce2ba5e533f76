// A mock for libnvrtc-builtins.so, which only has to be found.
