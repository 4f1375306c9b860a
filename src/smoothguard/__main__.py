from smoothguard.cli import main

raise SystemExit(main())
