# shellcheck shell=bash
# remove_safety_net: takes our rules off the node.
remove_rules '^cni-migrate$' 'cni-migrate"? '
