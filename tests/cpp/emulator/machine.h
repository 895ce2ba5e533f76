// What a kernel's host build is given. Each of those builds reads this, so it includes nothing.
#pragma once

namespace trivet::emulator {

/// The functions act for the thread that is running.
struct Machine {
  int block;
  int thread;
  unsigned char* shared;

  void (*barrier)();
  /// Waits for the warp, and gives the `x` of the thread whose number differs in `mask`.
  unsigned long long (*shuffle_xor)(unsigned long long x, int mask);
  void (*load_matrices)(const void* row, int count, bool transposed, unsigned* matrices);
  void (*multiply)(bool bfloat, const unsigned* a, const unsigned* b, float* c);
  /// Writes zeros if `from` is null.
  void (*start_copy)(void* to, const void* from, int bytes);
  void (*commit_copies)();
  void (*await_copies)(int pending);
  void (*await_earlier_kernels)();
  void (*expect_aligned)(const void* address, int bytes);
  float (*upcast_f16)(unsigned short bits);
  unsigned short (*downcast_f16)(float x);
};

using Entry = void (*)(const Machine* machine, const unsigned long* words);

}  // namespace trivet::emulator
