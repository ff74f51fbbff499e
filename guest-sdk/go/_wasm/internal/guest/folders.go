package guest

import (
	"path"
	_ "syscall" // which fills in the variables below
	_ "unsafe"  // for linkname
)

//go:linkname workingFolder syscall.cwd
var workingFolder string

//go:linkname granted syscall.preopens
var granted []struct {
	descriptor int32
	name       string
}

// Go starts in the first granted folder, and finds a grant by the text of a path. With
// `allow-read "data"` it would look for data/a in data/data. A made-up working folder, with room
// above it for "..", has a module name its files as the configuration does.
func init() {
	workingFolder = "/weir/working/folder"
	for i, folder := range granted {
		if !path.IsAbs(folder.name) {
			granted[i].name = path.Join(workingFolder, folder.name)
		}
	}
}
