// Each pass's header shows some IR before and after. These tests keep that true.
#include <filesystem>
#include <fstream>

#include "backend/cpu/backend.h"
#include "backend/cpu/passes/choose_winograd.h"
#include "backend/cpu/passes/join_groups.h"
#include "backend/cpu/passes/keep_weights_narrow.h"
#include "backend/cpu/passes/lower_block_matmuls.h"
#include "backend/cpu/passes/lower_integer_matmuls.h"
#include "backend/cpu/passes/pair_products.h"
#include "backend/cpu/passes/skip_zeros.h"
#include "backend/cuda/downcast_activations.h"
#include "backend/cuda/pad_channels.h"
#include "backend/group_heads.h"
#include "backend/pack_weights.h"
#include "backend/raise_attention.h"
#include "compiler/expect_pass.h"
#include "passes/canonicalize/absorb_scales.h"
#include "passes/canonicalize/choose_layouts.h"
#include "passes/canonicalize/cse.h"
#include "passes/canonicalize/find_quantised_layers.h"
#include "passes/canonicalize/fold_pads.h"
#include "passes/canonicalize/simplify.h"
#include "passes/canonicalize/undo_lowering.h"
#include "passes/optimize/absorb_flattens.h"
#include "passes/optimize/downcast_weights.h"
#include "passes/optimize/fold_batch_norms.h"
#include "passes/optimize/fold_constants.h"
#include "passes/optimize/fuse_horizontally.h"
#include "passes/optimize/hoist_epilogues.h"
#include "passes/optimize/move_pools.h"
#include "passes/optimize/push_down_slices.h"
#include "schedule/concat_in_place.h"
#include "schedule/separate_outputs.h"

namespace trivet::test {
namespace {

const Cpu avx2 = *find_cpu("cpu:avx2");

const std::map<std::string, PassFunction> passes{
    {"absorb_flattens", absorb_flattens},
    {"absorb_scales", absorb_scales},
    {"choose_layouts", choose_layouts},
    {"choose_winograd", [](const Graph& g) { return cpu::choose_winograd(g, avx2); }},
    {"concat_in_place", concat_in_place},
    {"cse", cse},
    {"downcast_activations",
     [](const Graph& g) { return cuda::downcast_activations(g, DType::F16); }},
    {"downcast_weights", [](const Graph& g) { return downcast_weights(g, DType::F16); }},
    {"find_quantised_layers",
     [](const Graph& g) { return find_quantised_layers(g, KeptCodes::All); }},
    {"fold_batch_norms", fold_batch_norms},
    {"fold_constants", fold_constants},
    {"fold_pads", fold_pads},
    {"fuse_horizontally", fuse_horizontally},
    {"group_heads", group_heads},
    {"hoist_epilogues", hoist_epilogues},
    {"join_groups", [](const Graph& g) { return cpu::join_groups(g, avx2); }},
    {"keep_weights_narrow", cpu::keep_weights_narrow},
    {"lower_block_matmuls", cpu::lower_block_matmuls},
    {"lower_integer_matmuls",
     [](const Graph& g) { return cpu::lower_integer_matmuls(g, find_cpu("cpu:avxvnni").value()); }},
    {"move_pools", move_pools},
    {"pack_weights", [](const Graph& g) { return pack_weights(g, *cpu::make_backend(avx2)); }},
    {"pad_channels", cuda::pad_channels},
    {"pair_products",
     [](const Graph& g) { return cpu::pair_products(g, find_cpu("cpu:zen4").value()); }},
    {"push_down_slices", push_down_slices},
    {"raise_attention", raise_attention},
    {"separate_outputs", separate_outputs},
    {"simplify", simplify},
    {"skip_zeros", [](const Graph& g) { return cpu::skip_zeros(g, avx2); }},
    {"undo_lowering", undo_lowering},
};

/// A large constant is shown as "...", and gets made-up elements.
std::string with_elements(const std::string& line) {
  if (!line.ends_with("...")) return line;
  const size_t start = line.find("constant ") + sizeof "constant";
  const std::string type = line.substr(start, line.size() - 3 - start);
  const Graph typed = parse("x = input " + type);
  const std::string element = is_float(typed.inputs()[0].value.dtype()) ? "0.5" : "1";
  std::string text = line.substr(0, start) + type + "{" + element;
  for (int64_t left = product(typed.inputs()[0].value.shape()).value(); left > 1; --left)
    text += "," + element;
  return text + "}";
}

/// The IR that follows "Given", "it turns" and "into". Empty if the header has no example.
std::vector<std::string> example_in(const std::filesystem::path& header) {
  std::vector<std::string> parts;
  std::ifstream file(header);
  for (std::string line; std::getline(file, line);) {
    if (line == "// Given" || (!parts.empty() && (line == "// it turns" || line == "// into")))
      parts.emplace_back();
    if (!parts.empty() && line.starts_with("//   "))
      parts.back() += with_elements(line.substr(2)) + "\n";
  }
  return parts;
}

TEST(PassExamples, AreWhatThePassesDo) {
  size_t checked = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(SOURCES)) {
    if (entry.path().extension() != ".h") continue;
    const std::vector<std::string> parts = example_in(entry.path());
    if (parts.empty()) continue;
    SCOPED_TRACE(entry.path());
    const auto read = [&](size_t part) {
      return remove_dead_nodes(parse(parts[0] + parts.at(part) + "output \"y\" y"));
    };
    EXPECT_EQ(canonical_text(passes.at(entry.path().stem())(read(1)), 16),
              canonical_text(read(2), 16));
    ++checked;
  }
  EXPECT_EQ(checked, passes.size());
}

}  // namespace
}  // namespace trivet::test
