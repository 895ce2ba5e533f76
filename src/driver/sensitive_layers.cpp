// No measure of a layer by itself tells this: the first layers of a ResNet round no worse than the
// others, and yet can cause nine tenths of its error. So the outputs are measured. The losses of
// layers about add up, and a search by halves needs to look only where there is much.
#include "driver/sensitive_layers.h"

#include <algorithm>

#include "driver/layer_switch.h"
#include "passes/optimize/quantise_convs.h"

namespace trivet {
namespace {

/// A model whose outputs are within 0.3% needs no layer in float.
constexpr double negligible_loss = 1e-5;
/// A sensitive layer has at least this share of the loss, and this many times its share of the
/// work.
constexpr double least_share = 0.025;
constexpr double least_ratio = 2;

struct Suspect {
  size_t id;
  double loss;
  double work;
};

class Search {
 public:
  Search(const Graph& graph, const LayerSwitch& model) : model_(model), work_before_{0} {
    for (const LayerSwitch::Layer& layer : model.layers())
      work_before_.push_back(work_before_.back() + work_of_conv(graph.nodes()[layer.id]));
    const int64_t count = std::ssize(model.layers());
    total_ = count == 0 ? 0 : model.loss(0, count);
    if (total_ > negligible_loss) look(0, count, total_);
  }

  std::vector<Suspect> found;

 private:
  /// Whether some layer among these could be sensitive, were all of the `loss` its own.
  bool is_suspect(int64_t first, int64_t end, double loss) const {
    double least_work = work_before_.back();
    for (int64_t i = first; i < end; ++i) least_work = std::min(least_work, work_of(i));
    return loss / total_ >= std::max(least_share, least_ratio * least_work / work_before_.back());
  }

  double work_of(int64_t i) const { return work_before_[i + 1] - work_before_[i]; }

  void look(int64_t first, int64_t end, double loss) {
    if (!is_suspect(first, end, loss)) return;
    if (end - first == 1) return found.push_back({model_.layers()[first].id, loss, work_of(first)});
    const int64_t middle = (first + end) / 2;
    look(first, middle, model_.loss(first, middle));
    look(middle, end, model_.loss(middle, end));
  }

  const LayerSwitch& model_;
  std::vector<double> work_before_;
  double total_;
};

}  // namespace

std::set<size_t> find_sensitive_layers(const Graph& graph, const CompileOptions& options,
                                       std::vector<std::vector<Tensor>> samples) {
  const auto quantise = [&](const Quantisation& how) { return quantise_convs(graph, how); };
  const auto run = [&](const Model& model, const std::vector<Tensor>& inputs) {
    return model.with_seed(0).stream().run(inputs, {options.poll});
  };
  const Quantisation all{.plan_conv = [](const Node&) { return ConvPlan::Codes; }};
  const LayerSwitch model(quantise, all, options, std::move(samples), run);
  std::vector<Suspect> suspects = Search(graph, model).found;
  std::ranges::sort(suspects, std::greater(),
                    [](const Suspect& x) { return std::pair(x.loss / x.work, x.id); });
  std::set<size_t> sensitive;
  double left = work_to_spare(graph);
  for (const auto& [id, loss, work] : suspects) {
    if (work > left) continue;
    left -= work;
    sensitive.insert(id);
  }
  return sensitive;
}

}  // namespace trivet
