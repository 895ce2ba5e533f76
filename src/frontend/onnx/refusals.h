// Collects what a model cannot be imported for, so that one error lists all of it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "frontend/onnx/proto.h"
#include "frontend/refusal.h"

namespace trivet::onnx {

class Refusals {
 public:
  /// Notes the unknown operators, those in subgraphs and in the functions that are called too.
  explicit Refusals(const ModelProto& model);

  /// For work that nothing can go on without: if it fails, throws with all that is noted.
  void attempt(const std::function<void()>& work);
  /// Notes the error of a node of the main graph. One that depends on a refused node is skipped.
  void attempt(const NodeProto& node, const std::function<void()>& convert);

  /// An UnboundError, if binding inputs would mend all.
  void throw_if_any() const;

 private:
  /// Of some nodes, with the subgraphs and the functions that they unfold to.
  struct Survey {
    bool has_unknown = false;
    size_t nodes = 0;

    void add(const Survey& other);
  };

  Survey survey(const NodeProto& node, int depth);
  Survey survey(const std::vector<NodeProto>& nodes, int depth);
  bool reads_lost(const NodeProto& node) const;

  const ModelProto& model_;
  Refusal refusal_;
  std::map<const FunctionProto*, Survey> functions_;
  std::set<const NodeProto*> hopeless_;
  std::set<std::string_view> lost_;  ///< The outputs of nodes that were refused or skipped.
  size_t unbound_ = 0;               ///< How many of the errors binding would mend.
  std::set<std::string> inputs_;
  std::set<std::string> sizes_;
};

}  // namespace trivet::onnx
