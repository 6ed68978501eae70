package access

import (
	"strings"
	"testing"
)

func TestOnlyFailedAndSlowCallsAreCounted(t *testing.T) {
	calls, err := countCalls(strings.NewReader(`# TYPE apiserver_admission_webhook_admission_duration_seconds histogram
apiserver_admission_webhook_admission_duration_seconds_bucket{name="slow",le="1"} 3
apiserver_admission_webhook_admission_duration_seconds_bucket{name="slow",le="2.5"} 4
apiserver_admission_webhook_admission_duration_seconds_count{name="slow"} 10
apiserver_admission_webhook_rejection_count{error_type="no_error",name="strict"} 7
apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="broken",operation="CREATE"} 2
apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="broken",operation="UPDATE"} 1
apiserver_request_total{name="slow"} 99
`))
	if err != nil || calls["slow"] != (Calls{Slow: 6}) || calls["broken"] != (Calls{Failed: 3}) || calls["strict"] != (Calls{}) {
		t.Errorf("got %+v, %v", calls, err)
	}
}
