//go:build !linux

package doctor

import (
	"context"

	"purelb/internal/ops/validate"
)

func (e *examiner) host(context.Context) {
	e.add(validate.Fail, "Host", "run `purelb doctor` on a node", "this machine does not run Linux")
}
