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

/// Another entry point of the same artifact, over the same weights. Free each by itself.
TrivetStatus trivet_entry(const TrivetModel* model, const char* name, TrivetModel** entry);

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

/// A model with one state, which each run passes on to the next. A model that has state runs only
/// in one of these. It may have many, and each serves one thread at a time.
typedef struct TrivetStream TrivetStream;

/// The stream keeps what it needs of the model, which may be freed first.
TrivetStatus trivet_stream_create(const TrivetModel* model, TrivetStream** stream);
/// As `trivet_run`. A run that fails leaves the state as it was, unless it had begun to overwrite
/// it. Then later runs fail with a message that says so, until the stream is reset.
TrivetStatus trivet_stream_run(TrivetStream* stream, const DLTensor* inputs, size_t input_count,
                               DLManagedTensor** outputs, size_t output_count);
TrivetStatus trivet_stream_reset(TrivetStream* stream);
/// Takes null too.
void trivet_stream_free(TrivetStream* stream);

/// Generates token ids from a decoder's artifact. Threads may use it at once.
typedef struct TrivetGenerator TrivetGenerator;

/// As `trivet::Sampling`, in trivet/generator.hpp.
typedef struct TrivetSampling {
  int64_t max_new_tokens;  ///< -1 for as many as the context has room for.
  double temperature;
  int64_t top_k;
  double top_p;
  double min_p;
  double repetition_penalty;
  int64_t seed;  ///< -1 for a fresh one each time.
  int ignore_eos;
  int speculate;
} TrivetSampling;

typedef enum TrivetFinish {
  TRIVET_FINISH_STOP = 0,    ///< The model has ended its text, or the callback has.
  TRIVET_FINISH_LENGTH = 1,  ///< At `max_new_tokens`, or at the end of the context.
} TrivetFinish;

/// The generator keeps what it needs of the model, which may be freed first.
TrivetStatus trivet_generator_create(const TrivetModel* model, TrivetGenerator** generator);
/// What the checkpoint asks for.
TrivetSampling trivet_generator_defaults(const TrivetGenerator* generator);
/// Calls `take` with each new id, until that returns 0. A null `sampling` means the defaults, and
/// `finish` may be null.
TrivetStatus trivet_generate(const TrivetGenerator* generator, const int64_t* prompt, size_t length,
                             const TrivetSampling* sampling, int (*take)(int64_t id, void* context),
                             void* context, TrivetFinish* finish);
/// Takes null too.
void trivet_generator_free(TrivetGenerator* generator);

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
