package vcenter

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const datastoreURL = "ds:///vmfs/volumes/65f1c2a4-7b3e9d10-4c2a-005056a1b2c3/"

// presentDatastore makes the datastore a VMFS volume. vcsim finds its files by its URL, so only the answers get the volume's.
func (v *VCenter) presentDatastore() {
	datastore := v.model.Map().Any("Datastore").(*simulator.Datastore)
	datastore.Summary.Type = string(types.HostFileSystemVolumeFileSystemTypeVMFS)
	datastore.Info = &types.VmfsDatastoreInfo{DatastoreInfo: *datastore.Info.GetDatastoreInfo()}
	folder := html.EscapeString(datastore.Summary.Url)
	v.datastorePaths = strings.NewReplacer(folder+"/", datastoreURL, folder, datastoreURL)
}

// Files lists what is on the datastores, which are real folders.
func (v *VCenter) Files() (items []wire.Item, _ error) {
	for _, entity := range v.model.Map().All("Datastore") {
		datastore, ok := entity.(*simulator.Datastore)
		if !ok {
			continue
		}
		var name string
		var files fs.FS
		v.context().WithLock(datastore, func() { name, files = datastore.Name, os.DirFS(datastore.Summary.Url) })
		err := fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
			var settings fields
			if err == nil && !entry.IsDir() {
				settings, err = describeFile(files, file)
			}
			if settings != nil {
				found := item("files", "["+name+"] "+file, settings)
				found.Inert = true
				items = append(items, found)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil // A controller has just deleted its VM.
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("list the files of datastore %s: %w", name, err)
		}
	}
	return items, nil
}

// describeFile leaves out the content of a VM's log.
func describeFile(files fs.FS, name string) (fields, error) {
	if path.Ext(name) == ".log" {
		return fields{}, nil
	}
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	return fields{"content": fmt.Sprintf("sha256:%.8x", sha256.Sum256(data))}, nil
}

// filesOf names the files or folders that a call changes, as the inventory does.
func filesOf(method *simulator.Method) (names []string) {
	var disks []string
	switch body := method.Body.(type) {
	case *types.DeleteDatastoreFile_Task:
		names = []string{body.Name}
	case *types.MoveDatastoreFile_Task:
		names = []string{body.SourceName, body.DestinationName}
	case *types.CopyDatastoreFile_Task:
		names = []string{body.DestinationName}
	case *types.DeleteVirtualDisk_Task:
		disks = []string{body.Name}
	case *types.MoveVirtualDisk_Task:
		disks = []string{body.SourceName, body.DestName}
	case *types.CopyVirtualDisk_Task:
		disks = []string{body.DestName}
	case *types.CreateVirtualDisk_Task:
		disks = []string{body.Name}
	}
	for _, disk := range disks {
		names = append(names, disk, simulator.VirtualDiskBackingFileName(disk))
	}
	for i, name := range names {
		var parsed object.DatastorePath
		if parsed.FromString(name) {
			names[i] = "[" + parsed.Datastore + "] " + strings.TrimPrefix(path.Clean("/"+parsed.Path), "/")
		}
	}
	return names
}
