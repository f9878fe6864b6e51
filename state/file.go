package state

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/kube"
)

var (
	runBucket     = []byte("run")
	journalBucket = []byte("journal")
	nodesBucket   = []byte("nodes")
	recordKey     = []byte("record")
)

const lockTimeout = 10 * time.Second

// file is the bbolt file. A writer's lock shuts readers out, so it is open only for one transaction at a time.
type file struct {
	path string
	mu   sync.Mutex
}

// contents is all that a file holds.
type contents struct {
	record      *Record
	checkpoints []Checkpoint
	journal     []journal.Entry
}

// damage is a file that cannot be trusted.
type damage struct{ error }

func (d damage) Unwrap() error { return d.error }

// read returns the whole file, every value checked. A file that does not exist is empty.
func (f *file) read() (all contents, err error) {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return all, nil
	case err != nil:
		return all, err
	case !info.Mode().IsRegular() || info.Size() == 0:
		return all, damage{errors.New("it is empty or not a file")}
	}
	// bbolt maps the file and trusts its pages, so damage shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			all, err = contents{}, damage{errors.New("its pages are corrupt")}
		}
	}()
	db, err := bolt.Open(f.path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: lockTimeout})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, fs.ErrPermission) {
		return all, err
	} else if err != nil {
		return all, damage{err}
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.View(func(tx *bolt.Tx) error { return all.load(tx, f.path) }); err != nil {
		return contents{}, damage{err}
	}
	return all, nil
}

func (c *contents) load(tx *bolt.Tx, path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() < tx.Size() {
		return errors.New("it is cut short")
	}
	run, nodes, lines := tx.Bucket(runBucket), tx.Bucket(nodesBucket), tx.Bucket(journalBucket)
	if run == nil || nodes == nil || lines == nil {
		return errors.New("it is not a state file of migrate")
	}
	data, err := unseal(run.Get(recordKey))
	if err != nil {
		return err
	}
	if c.record, err = decodeRecord(data); err != nil {
		return err
	}
	return errors.Join(loadAll(nodes, &c.checkpoints), loadAll(lines, &c.journal))
}

func loadAll[T any](bucket *bolt.Bucket, into *[]T) error {
	return bucket.ForEach(func(_, sealed []byte) error {
		data, err := unseal(sealed)
		if err != nil {
			return err
		}
		var value T
		err = json.Unmarshal(data, &value)
		*into = append(*into, value)
		return err
	})
}

// seal puts a checksum before a value. bbolt has none for its data pages.
func seal(value any) []byte {
	data := kube.MustJSON(value)
	return append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)), data...)
}

func unseal(sealed []byte) ([]byte, error) {
	if len(sealed) < crc32.Size || binary.BigEndian.Uint32(sealed) != crc32.ChecksumIEEE(sealed[crc32.Size:]) {
		return nil, errors.New("a checksum does not match")
	}
	return sealed[crc32.Size:], nil
}

// write stores the record, a line of the journal and perhaps a checkpoint, all or nothing.
func (f *file) write(record *Record, line journal.Entry, checkpoint *Checkpoint) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	change := func(tx *bolt.Tx) error { return store(tx, record, line, checkpoint) }
	if _, err := os.Stat(f.path); !errors.Is(err, fs.ErrNotExist) {
		return update(f.path, change)
	}
	// A kill must not leave half a file under the real name.
	fresh := f.path + ".new"
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	if err := os.Remove(fresh); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := update(fresh, change); err != nil {
		_ = os.Remove(fresh)
		return err
	}
	return os.Rename(fresh, f.path)
}

func update(path string, change func(*bolt.Tx) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its pages are corrupt: %v", cause)
		}
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return db.Update(change)
}

func store(tx *bolt.Tx, record *Record, line journal.Entry, checkpoint *Checkpoint) error {
	run, err := tx.CreateBucketIfNotExists(runBucket)
	if err != nil {
		return err
	}
	// Checkpoints belong to one run. The journal goes on across runs.
	if data, err := unseal(run.Get(recordKey)); err == nil {
		if previous, err := decodeRecord(data); err == nil && previous.Run != record.Run {
			if err := tx.DeleteBucket(nodesBucket); err != nil {
				return err
			}
		}
	}
	nodes, err := tx.CreateBucketIfNotExists(nodesBucket)
	if err != nil {
		return err
	}
	lines, err := tx.CreateBucketIfNotExists(journalBucket)
	if err != nil {
		return err
	}
	number, err := lines.NextSequence()
	if err == nil && checkpoint != nil {
		err = nodes.Put([]byte(checkpoint.Node), seal(checkpoint))
	}
	return errors.Join(err, run.Put(recordKey, seal(record)), lines.Put(binary.BigEndian.AppendUint64(nil, number), seal(line)))
}
