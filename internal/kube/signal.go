package kube

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"

	"example.com/cni-migrate/internal/pods"
)

// A Topic is a part of the cache that a wait can be confined to. Were every wait woken by every change, the cost
// of moving one node would grow with the number that move beside it.
type Topic struct {
	node   string
	object types.UID
}

// OnNode is a node, and the pods that are bound to it.
func OnNode(name string) Topic { return Topic{node: name} }

// About is a budget, or the pods of a controller.
func About(object types.UID) Topic { return Topic{object: object} }

func topicsOf(object any) []Topic {
	switch object := object.(type) {
	case toolscache.DeletedFinalStateUnknown:
		return topicsOf(object.Obj)
	case *corev1.Node:
		return []Topic{OnNode(object.Name)}
	case *policyv1.PodDisruptionBudget:
		return []Topic{About(object.UID)}
	case *corev1.Pod:
		return []Topic{OnNode(object.Spec.NodeName), About(pods.Controller(object))}
	}
	return nil
}

// signal wakes waiters. Those under the zero Topic hear of every change.
type signal struct {
	mu      sync.Mutex
	waiters map[Topic]sets.Set[chan struct{}]
}

// listen returns a channel that holds a token whenever a topic has changed since it was last read.
func (s *signal) listen(topics []Topic) (changed <-chan struct{}, stop func()) {
	if len(topics) == 0 {
		topics = []Topic{{}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters == nil {
		s.waiters = map[Topic]sets.Set[chan struct{}]{}
	}
	waiter := make(chan struct{}, 1)
	for _, topic := range topics {
		if s.waiters[topic] == nil {
			s.waiters[topic] = sets.New[chan struct{}]()
		}
		s.waiters[topic].Insert(waiter)
	}
	return waiter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, topic := range topics {
			if s.waiters[topic].Delete(waiter).Len() == 0 {
				delete(s.waiters, topic)
			}
		}
	}
}

func (s *signal) fire(object any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, topic := range append(topicsOf(object), Topic{}) {
		for waiter := range s.waiters[topic] {
			select {
			case waiter <- struct{}{}:
			default:
			}
		}
	}
}

func (s *signal) handler() toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{AddFunc: s.fire, UpdateFunc: func(_, now any) { s.fire(now) }, DeleteFunc: s.fire}
}
