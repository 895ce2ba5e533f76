#include "driver/verification.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "driver/backends.h"
#include "driver/calibrate.h"
#include "driver/compile.h"
#include "driver/source.h"
#include "format/artifact.h"
#include "io/source_files.h"
#include "ir/graph/entries.h"
#include "ir/graph/rewrite.h"
#include "ir/reference/interpreter.h"
#include "platform/thread_pool.h"
#include "runtime/random_keys.h"
#include "support/coerce.h"
#include "support/interrupt.h"

namespace trivet {
namespace {

using Reference = Verification::Reference;
using Tensors = std::vector<Tensor>;
using Names = std::vector<std::string>;

/// Random operators must draw the same numbers in each run, and in the interpreter.
constexpr RandomKey first_key{.seed = 0, .run = 0};

Tensors run_once(const Model& model, const Tensors& inputs, const VerifyOptions& check) {
  return model.with_seed(first_key.seed).stream().run(inputs, check.run);
}

/// Verifying goes by the first entry point. Its states are then inputs and outputs like others.
Graph read_function(const auto& source, const CompileOptions& options, const Names& inner = {}) {
  Graph graph = first_entry(read_source(source, options, inner));
  graph.origin.states.clear();
  return graph;
}

Tensors with_random_key(const Graph& graph, Tensors inputs) {
  const auto key = std::ranges::find(graph.inputs(), random_key_name, &NamedValue::name);
  if (key != graph.inputs().end())
    inputs.insert(inputs.begin() + (key - graph.inputs().begin()), to_tensor(first_key));
  return inputs;
}

/// One run of the model under test.
struct Trial {
  Trial(const Model& model, const SizeValues& dims, const VerifyOptions& check)
      : inputs(check.inputs ? model.order_inputs(*check.inputs) : model.sample_inputs(dims)),
        outputs(run_once(model, inputs, check)) {
    // A run converts some inputs to the declared type. The interpreter does not.
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = coerce_input(model.inputs()[i].name, inputs[i], model.inputs()[i].dtype);
    for (const TensorInfo& output : model.outputs()) names.push_back(output.name);
  }

  Tensors inputs;
  Tensors outputs;
  Names names;
};

/// The names in `expected` that are not among `outputs`.
Names unmatched(const NamedTensors& expected, const Names& outputs) {
  Names names;
  for (const std::string& name : std::views::keys(expected)) {
    if (std::ranges::count(outputs, name) == 0) names.push_back(name);
  }
  return names;
}

std::vector<Comparison> compare_with_expected(const Trial& trial, const VerifyOptions& check) {
  const Names unknown = unmatched(*check.expected, trial.names);
  require<InputError>(unknown.empty(), "expected (--expect) names {}, but the outputs are {}",
                      list_names(unknown), list_names(trial.names));
  std::vector<Comparison> values;
  for (size_t i = 0; i < trial.names.size(); ++i) {
    const auto found = check.expected->find(trial.names[i]);
    if (found == check.expected->end()) continue;
    values.push_back(compare(found->first, trial.outputs[i], found->second, check.tolerance));
  }
  return values;
}

Verification verify_artifact(const Model& model, const CompileOptions& options,
                             const VerifyOptions& check) {
  const CompileOptions usual;
  require<InputError>(
      options.shapes.empty() && options.dtypes.empty() && options.params.empty() &&
          options.keep_inputs.empty() && options.model_options.empty() && options.state.empty() &&
          !options.calibration && options.target == usual.target &&
          Settings::of(options) == Settings::of(usual),
      "the model is compiled already: its only options are dims, executor and device");
  require<InputError>(check.expected || !check.inputs,
                      "an artifact has no graph to interpret, so inputs need expected (--expect)");
  check_all_sections(model.bytes());
  if (!check.expected) return {.is_artifact = true};
  return {true, Reference::Expected, compare_with_expected({model, options.dims, check}, check)};
}

template <class Input>
Verification against_expected(const Input& source, const CompileOptions& options,
                              const VerifyOptions& check) {
  Trial trial(compile(read_function(source, options), options), {}, check);
  const Names inner = unmatched(*check.expected, trial.names);
  require<InputError>(inner.empty() || !options.calibration || !options.calibration->next,
                      "to check {}, calibration must be arrays or a file, which can be read twice",
                      list_names(inner));
  const Graph graph = read_function(source, options, inner);
  if (graph.outputs().size() > trial.outputs.size()) {
    // More outputs mean less fusion, so the model's own are still those of the first run.
    const Tensors more = run_once(compile(remove_dead_nodes(graph), options), trial.inputs, check);
    for (size_t i = trial.outputs.size(); i < more.size(); ++i) {
      trial.names.push_back(graph.outputs()[i].name);
      trial.outputs.push_back(more[i]);
    }
  }
  Verification result{false, Reference::Expected, compare_with_expected(trial, check)};
  Value first;
  for (const Comparison& comparison : result.values) {
    const Value value =
        std::ranges::find(graph.outputs(), comparison.name, &NamedValue::name)->value;
    if (!comparison.agrees && (!first || value->id < first->id)) first = value;
  }
  if (first && !first->source.op.empty()) result.node = first->source;
  return result;
}

/// A graph, with the interpreter's value for the result of each of its source nodes.
class Oracle {
 public:
  /// `graph` has no dead nodes, so that its copies number their nodes as it does.
  Oracle(const Graph& graph, const Tensors& inputs, const CompileOptions& options,
         const VerifyOptions& check)
      : graph_(graph), inputs_(inputs), options_(options), check_(check), probes_(results(graph)) {
    Tensors probed;
    const auto observe = [&](const Node& node, const Tensor& value) {
      if (check.run.poll) check.run.poll();
      if (std::ranges::binary_search(probes_, node.id)) probed.push_back(value);
    };
    truth_ = interpret(graph, with_random_key(graph, inputs), observe, parallel_for);
    truth_.insert(truth_.end(), probed.begin(), probed.end());
  }

  Comparison judge(const Tensors& outputs, size_t i) const {
    const std::string name = i < output_count() ? graph_.outputs()[i].name : "";
    return compare(name, outputs[i], truth_[i], check_.tolerance);
  }

  /// Given that the outputs differ.
  void find_node(Verification& result) const {
    const Tensors all = run_exposing(probes_.size());
    result.only_when_fused = outputs_agree(all);
    const size_t probe = result.only_when_fused ? first_curing_probe() : first_wrong_probe(all);
    if (probe < probes_.size()) result.node = graph_.nodes()[probes_[probe]].source;
  }

 private:
  /// The ids of the computed values that leave their source node, in order.
  static std::vector<size_t> results(const Graph& graph) {
    std::set<size_t> ids;
    const auto add = [&](Value value) {
      if (!value->is(prim::input) && !value->is(prim::constant)) ids.insert(value->id);
    };
    for (const NamedValue& output : graph.outputs()) add(output.value);
    for (const Node& node : graph.nodes()) {
      for (const Value operand : node.operands) {
        if (operand->source != node.source && !operand->is_control()) add(operand);
      }
    }
    return {ids.begin(), ids.end()};
  }

  size_t output_count() const { return graph_.outputs().size(); }

  /// The graph, with the first `count` probes as further outputs.
  Graph exposing(size_t count) const {
    Graph graph = remove_dead_nodes(graph_);
    for (const size_t id : std::span(probes_).first(count))
      graph.output(fmt::format("<probe {}>", id), Value(&graph.nodes()[id]));
    return graph;
  }

  Tensors run_exposing(size_t count) const {
    return run_once(compile(exposing(count), options_), inputs_, check_);
  }

  bool outputs_agree(const Tensors& outputs) const {
    return std::ranges::all_of(std::views::iota(size_t{0}, output_count()),
                               [&](size_t i) { return judge(outputs, i).agrees; });
  }

  size_t first_wrong_probe(const Tensors& all) const {
    size_t probe = 0;
    while (probe < probes_.size() && judge(all, output_count() + probe).agrees) ++probe;
    return probe;
  }

  /// An output is stored, which keeps passes and fusion from working across it. Bisects for a
  /// probe that, added to those before it, makes the difference vanish.
  size_t first_curing_probe() const {
    const auto probes = std::views::iota(size_t{0}, probes_.size());
    const auto persists = [&](size_t probe) { return !outputs_agree(run_exposing(probe + 1)); };
    return std::ranges::partition_point(probes, persists) - probes.begin();
  }

  const Graph& graph_;
  const Tensors& inputs_;
  const CompileOptions& options_;
  const VerifyOptions& check_;
  std::vector<size_t> probes_;
  Tensors truth_;  ///< The outputs, and then the probes.
};

Verification against_interpreter(const Graph& graph, const CompileOptions& options,
                                 const VerifyOptions& check) {
  const Trial trial(compile(remove_dead_nodes(graph), options), {}, check);
  const Oracle oracle(graph, trial.inputs, options, check);
  Verification result{false, Reference::Interpreter};
  for (size_t i = 0; i < trial.outputs.size(); ++i)
    result.values.push_back(oracle.judge(trial.outputs, i));
  if (!result.passed()) oracle.find_node(result);
  return result;
}

Verification against_float_model(const Graph& graph, CompileOptions options,
                                 const VerifyOptions& check) {
  const Graph calibrated = calibrate(remove_dead_nodes(graph), options);
  options.calibration.reset();
  const Trial trial(compile(remove_dead_nodes(calibrated), options), {}, check);
  CompileOptions plain = options;
  plain.precision = Precision::Own;
  const Tensors exact = run_once(compile(remove_dead_nodes(graph), plain), trial.inputs, check);
  Verification result{false, Reference::FloatModel};
  for (size_t i = 0; i < exact.size(); ++i)
    result.values.push_back(compare(trial.names[i], trial.outputs[i], exact[i], check.tolerance));
  result.layers = find_layer_losses(
      remove_dead_nodes(calibrated), options, trial.inputs,
      [&](const Model& model, const Tensors& inputs) { return run_once(model, inputs, check); });
  return result;
}

/// Where activations are rounded to `precision` too, float32 outputs are no more exact than that.
void allow_for_rounding(Tolerance& tolerance, const CompileOptions& options) {
  // Several times what a real model loses. One that loses more is of no use.
  if (is_integer(options.precision) && !tolerance.rtol && !tolerance.atol)
    tolerance.relative = options.precision == Precision::INT8 ? 0.2 : 0.6;
  const bool is_narrow =
      options.precision == Precision::FP16 || options.precision == Precision::BF16;
  if (!is_narrow || !make_backend(options)->rounds_activations()) return;
  const Tolerance usual = usual_tolerance(DType::F16);
  if (!tolerance.rtol) tolerance.rtol = usual.rtol;
  if (!tolerance.atol) tolerance.atol = usual.atol;
}

template <class Input>
Verification verify_input(const Input& source, const CompileOptions& options, VerifyOptions check) {
  const Interruptible interruptible(check.run.poll);
  for (const std::optional<double> bound : {check.tolerance.rtol, check.tolerance.atol})
    require<InputError>(bound.value_or(0) >= 0, "a tolerance cannot be {}", bound.value_or(0));
  require<InputError>(!check.expected || !check.expected->empty(), "expected (--expect) is empty");
  if constexpr (std::is_same_v<Input, Model>) {
    return verify_artifact(source, options, check);
  } else {
    allow_for_rounding(check.tolerance, options);
    if (check.expected) return against_expected(source, options, check);
    if (is_integer(options.precision))
      return against_float_model(read_function(source, options), options, check);
    // Level 0 only rounds for `precision`, so that the interpreter does so where the kernels do.
    const Graph graph = run_graph_passes(read_function(source, options), *make_backend(options),
                                         {.level = 0, .precision = options.precision});
    return against_interpreter(remove_dead_nodes(graph), options, check);
  }
}

void describe_layers(const std::vector<LayerLoss>& layers, Names& lines) {
  constexpr size_t most_shown = 8;
  lines.push_back(
      layers.empty()
          ? "No layer was quantised."
          : fmt::format("The layers that add most of the error, of {} that were quantised:",
                        layers.size()));
  for (const auto& [layer, share] : layers | std::views::take(most_shown))
    lines.push_back(fmt::format("  {:5.1f}%  {}", share * 100, layer));
}

}  // namespace

bool Verification::passed() const { return std::ranges::all_of(values, &Comparison::agrees); }

Verification verify_model(const std::string& source, const CompileOptions& options,
                          const VerifyOptions& check) {
  if (!names_artifact(source))
    return watching_sources([&] { return verify_input(source, options, check); });
  return verify_input(load(source, {options.executor, options.device}), options, check);
}

Verification verify_model(const Model& source, const CompileOptions& options,
                          const VerifyOptions& check) {
  return verify_input(load(source.bytes(), {options.executor, options.device}), options, check);
}

Verification verify_model(std::span<const std::byte> source, const CompileOptions& options,
                          const VerifyOptions& check) {
  return verify_input(source, options, check);
}

Verification verify_model(const Graph& source, const CompileOptions& options,
                          const VerifyOptions& check) {
  return verify_input(source, options, check);
}

std::string to_text(const Verification& verification) {
  const auto& [is_artifact, reference, values, node, only_when_fused, layers] = verification;
  const bool expected = reference == Reference::Expected;
  Names lines;
  if (is_artifact) lines.emplace_back("All checksums match.");
  const bool is_rounded = reference == Reference::FloatModel;
  if (expected) lines.emplace_back("Against the expected values:");
  if (reference == Reference::Interpreter) lines.emplace_back("Against the interpreter:");
  if (is_rounded) lines.emplace_back("Against the float model:");
  for (const Comparison& value : values)
    lines.push_back("  " + (is_rounded ? to_full_text(value) : to_text(value)));
  if (is_rounded) describe_layers(layers, lines);
  if (node) {
    lines.push_back(fmt::format("The first to differ{} is {}{}.",
                                expected ? ", of the nodes with an expected value," : "", *node,
                                only_when_fused ? ", when it is merged with what follows it" : ""));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace trivet
