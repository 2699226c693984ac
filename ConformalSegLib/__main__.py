from ConformalSegLib.cli import main

raise SystemExit(main())
