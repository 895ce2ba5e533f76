#include "zoo/zoo.h"

#include <array>

#include "zoo/network.h"

namespace trivet {
namespace {

struct Entry {
  std::string_view name;
  Graph (*build)(const CompileOptions&);
};

constexpr std::array<Entry, 3> entries{{
    {"mlp", zoo::mlp},
    {"resnet50", zoo::resnet50},
    {"bert-base", zoo::bert_base},
}};

}  // namespace

std::vector<std::string> zoo_names() {
  std::vector<std::string> names;
  for (const Entry& entry : entries) names.emplace_back(entry.name);
  return names;
}

Graph build_zoo_network(const std::string& name, const CompileOptions& options) {
  for (const Entry& entry : entries) {
    if (entry.name != name) continue;
    try {
      return entry.build(options);
    } catch (const ModelError& error) {
      // The network itself is sound, so the fault is in the sizes that it was given.
      fail<InputError>("zoo:{} cannot take these sizes: {}", name, error.what());
    }
  }
  fail<InputError>("the zoo has no network {}: it has {}", quote(name), list_names(zoo_names()));
}

}  // namespace trivet
