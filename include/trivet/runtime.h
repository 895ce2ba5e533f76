// The C interface to libtrivet_runtime: load an artifact, and run it on DLPack's tensors.
#ifndef TRIVET_RUNTIME_H
#define TRIVET_RUNTIME_H

// NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

// A program's own DLPack comes first. Any from 0.6 on will do.
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "dlpack.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/// After any but `TRIVET_OK`, `trivet_last_error` names the cause.
typedef enum TrivetStatus {
  TRIVET_OK = 0,
  TRIVET_MODEL_ERROR = 1,   ///< A damaged or unsupported artifact.
  TRIVET_INPUT_ERROR = 2,   ///< A wrong type, size, index or argument.
  TRIVET_DEVICE_ERROR = 3,  ///< This machine cannot run the model.
  TRIVET_FILE_ERROR = 4,
  TRIVET_OUT_OF_MEMORY = 5,
  TRIVET_INTERNAL_ERROR = 6,  ///< A bug in Trivet.
} TrivetStatus;

/// A compiled model. Threads may run it at once.
typedef struct TrivetModel TrivetModel;

/// An input or an output. It lives as long as its model.
typedef struct TrivetTensorInfo {
  const char* name;
  DLDataType dtype;  ///< A bool has the code 6 (`kDLBool`) and 8 bits.
  int32_t ndim;
  const int64_t* shape;          ///< -1 for a size that is known only when the model runs.
  const char* const* dim_names;  ///< Of those sizes, such as "batch"; null for the others.
} TrivetTensorInfo;

/// Opens an artifact and makes it ready to run. It holds machine code: load only those you trust.
/// `device` is "cpu", such as "cuda:1", or null for the best that the artifact has code for.
TrivetStatus trivet_load(const char* path, const char* device, TrivetModel** model);

/// The same, from a copy of an artifact's bytes.
TrivetStatus trivet_load_bytes(const void* artifact, size_t bytes, const char* device,
                               TrivetModel** model);

/// Takes null too. Outputs stay valid.
void trivet_free(TrivetModel* model);

/// The target that was picked for this machine, such as "cpu:avx2".
const char* trivet_target(const TrivetModel* model);

size_t trivet_input_count(const TrivetModel* model);
size_t trivet_output_count(const TrivetModel* model);

/// Null if there is no such position.
const TrivetTensorInfo* trivet_input(const TrivetModel* model, size_t position);
const TrivetTensorInfo* trivet_output(const TrivetModel* model, size_t position);

/// Reads dense, row-major `inputs`, and fills `outputs` with new tensors, both in the model's
/// order. Free each output with its `deleter`. After a failure they are all null.
///
/// The outputs lie on the model's GPU if any input does. Inputs there must be ready in CUDA's
/// default stream, and any stream may read the outputs.
TrivetStatus trivet_run(const TrivetModel* model, const DLTensor* inputs, size_t input_count,
                        DLManagedTensor** outputs, size_t output_count);

/// Random operators draw fresh numbers in each run. From now on, `seed` decides the sequence of
/// runs. No other thread may use the model during this call.
TrivetStatus trivet_set_seed(TrivetModel* model, uint64_t seed);

/// Sizes the process's one thread pool. The calling thread counts as one.
TrivetStatus trivet_set_num_threads(int count);

/// The message of this thread's last failure, or "". It lasts until the next.
const char* trivet_last_error(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming)

#endif
