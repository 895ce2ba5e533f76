#include "models/checkpoint.h"

#include <algorithm>
#include <filesystem>

#include "ir/graph/dim_error.h"
#include "models/decoders/build.h"
#include "models/decoders/families.h"
#include "models/encoders/build.h"

namespace trivet {
namespace {

Graph import_by_family(const std::string& folder, const CompileOptions& options) {
  const models::SentenceModel checkpoint(folder);
  const std::string type = checkpoint.config()["model_type"].text();
  if (std::ranges::count(models::decoder_types(), type) > 0)
    return models::import_decoder(checkpoint, options);
  if (std::ranges::count(models::encoder_types(), type) > 0)
    return models::import_text_model(checkpoint, options);
  throw huggingface::Unsupported(checkpoint.config()["model_type"].refusal(fmt::format(
      R"(an encoder ("{}") or a decoder ("{}"))", fmt::join(models::encoder_types(), R"(", ")"),
      fmt::join(models::decoder_types(), R"(", ")"))));
}

std::string onnx_file_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const char* name : {"onnx/model.onnx", "model.onnx"}) {
    if (std::filesystem::exists(folder / name, ignored))
      return "its ONNX file, " + quote((folder / name).native());
  }
  return R"(an ONNX file of it, which the hub often has as "hf:OWNER/NAME/onnx/model.onnx")";
}

}  // namespace

Graph import_checkpoint(const std::string& folder, const CompileOptions& options) {
  try {
    return import_by_family(folder, options);
  } catch (const huggingface::Unsupported& error) {
    fail(
        "{}. Trivet can still compile {}, or the module that PyTorch loads: give that to "
        "trivet.compile with example_inputs",
        error.what(), onnx_file_in(folder));
  } catch (const DimError& error) {
    fail<InputError>("{} cannot take these sizes: {}", quote(folder), error.what());
  }
}

}  // namespace trivet
